import { expect, test } from 'vitest';
import { parseDatabaseUrl } from '../../src/model/database-url.js';
import { parseTransportUrl } from '../../src/wire/oslo/transport-url.js';

const tlsOf = (query) => parseDatabaseUrl(`mysql+pymysql://neutron:hunter2@192.0.2.1:3306/neutron?${query}`).tls;

test.each([
  ['charset=utf8', undefined],
  ['ssl_ca=&binary_prefix=true&plugin=dbcounter&connect_timeout=5', undefined],
  ['ssl_ca=/ca.pem', { ca: '/ca.pem' }],
  ['ssl_cert=/c.pem&ssl_key=/k.pem', { cert: '/c.pem', key: '/k.pem' }],
  ['charset=utf8&ssl_verify_cert=true', { unverified: 'name' }],
  ['charset=utf8&ssl_verify_cert=true&ssl_ca=/ca.pem', { ca: '/ca.pem', unverified: 'name' }],
  ['ssl_verify_cert=True&ssl_verify_identity=1', {}],
  ['ssl_verify_identity=true', {}],
  ['ssl_verify_cert=false&ssl_verify_identity=true', {}],
  ['ssl_ca=/ca.pem&ssl_check_hostname=false', { ca: '/ca.pem', unverified: 'name' }],
  ['ssl_verify_cert=false', { unverified: 'certificate' }],
  ['ssl_ca=/ca.pem&ssl_disabled=true', undefined],
  ['ssl_disabled=false', undefined],
])('a database URL with %s has the TLS settings %j', (query, tls) => {
  expect(tlsOf(query)).toEqual(tls);
});

test.each([
  ['ssl_verify_cert=hunter2', /^expected true or false for ssl_verify_cert$/],
  ['read_default_file=/etc/my.cnf', /no read_default_file.*ssl_ca/],
  ['ssl_capath=/etc/ssl/certs', /no parameters but .*ssl_ca,/],
])('a database URL with %s is refused', (query, message) => {
  expect(() => tlsOf(query)).toThrow(message);
});

test("an empty value in the broker's URL leaves the option as the file has it", () => {
  expect(parseTransportUrl('rabbit://mq:5671/neutron?ssl=1&ssl_version=TLSv1_2&ssl_ca_file=').query).toEqual({
    ssl: '1',
    ssl_version: 'TLSv1_2',
  });
});
