/** The flags for certificates and post-quantum keys. */
import { Option } from 'commander';
import { ADDITIONAL_KEY_EXCHANGES } from '../../model/algorithms.js';
import { collectList } from '../terminal/arguments.js';

export interface RequestFlags {
  readonly certSubject?: string;
  readonly certAltName?: readonly string[];
  readonly keyType?: string;
}

export interface CertificateFlags extends RequestFlags {
  readonly certificate?: string;
  readonly certFile?: string;
  readonly keyFile?: string;
  readonly peerCaFile?: string;
  readonly peerCrlFile?: string;
  readonly dropPeerCrl?: boolean;
  readonly ppkFile?: string;
  readonly newPpk?: boolean;
  readonly ppkId?: string;
  readonly dropPpk?: boolean;
  readonly additionalKeyExchange?: string;
}

export const CERTIFICATE_FLAGS = ['certificate', 'certSubject', 'certFile', 'keyFile', 'peerCaFile', 'peerCrlFile'];

/** The flags with which `connect` and `csr` have the server make a key and a certificate request. */
export function requestOptions(): Option[] {
  return [
    new Option('--cert-subject <dn>', 'make a key for the gateway, and print the request for your CA').conflicts([
      'certificate',
      'certFile',
      'keyFile',
    ]),
    new Option('--cert-alt-name <names>', "the request's DNS names, IP addresses and e-mail addresses").argParser(
      collectList,
    ),
    new Option('--key-type <type>', 'ecdsa-p256 (the default), -p384 or -p521; rsa-2048, -3072 or -4096'),
  ];
}

/** `none` is the value that unsets a field. */
export function certificateOptions(isNew: boolean, none: string): Option[] {
  const exchanges = [...ADDITIONAL_KEY_EXCHANGES, ...(isNew ? [] : [none])];
  return [
    new Option(
      '--certificate <certificate>',
      `the name or id of one that exists${isNew ? '' : `, or ${none} with --psk-file`}`,
    ),
    ...(isNew ? requestOptions() : []),
    new Option(
      '--cert-file <file>',
      `the gateway's certificate and its CAs, as PEM${isNew ? '' : '; alone, it renews'}`,
    ),
    new Option('--key-file <file>', 'its private key, as PEM').conflicts('certificate'),
    new Option('--peer-ca-file <file>', "the CAs that may vouch for the peer's certificate, as PEM"),
    new Option('--peer-crl-file <file>', 'their revocation lists, as PEM'),
    ...(isNew ? [] : [new Option('--drop-peer-crl', 'remove those').conflicts('peerCrlFile')]),
    new Option('--ppk-id <id>', 'names a post-quantum pre-shared key (RFC 8784), which is then required'),
    new Option(
      '--ppk-file <file>',
      `read that key there, or with - from stdin${isNew ? ' (default: a new random one)' : ''}`,
    ),
    ...(isNew
      ? []
      : [
          new Option('--new-ppk', 'make a random one').conflicts('ppkFile'),
          new Option('--drop-ppk', 'remove it').conflicts(['ppkFile', 'newPpk', 'ppkId']),
        ]),
    new Option('--additional-key-exchange <name>', 'require ML-KEM beside the IKE group (RFC 9370)')
      .choices(exchanges)
      .conflicts('ikePolicy'),
  ];
}
