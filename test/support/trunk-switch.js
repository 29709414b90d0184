// A switch with one trunk port and an access port for each VLAN. It adds and removes tags itself, so it works on a kernel
// without 802.1Q, and shares no code with what it tests.
import { ip, listLinks } from '../../dist/linux/ip.js';
import { disableChecksumOffload } from '../../dist/linux/namespaces.js';
import { Wires } from '../boundary/wires.js';

export const [DOT1Q, DOT1AD] = [0x8100, 0x88a8];
const TRUNK = 'trunk';

/** Each tag is a VLAN id, or `[type, id]`. The outermost comes first. */
export function tagged(frame, ...tags) {
  const words = tags.flatMap((tag) => (Array.isArray(tag) ? tag : [DOT1Q, tag]));
  const bytes = Buffer.from(words.flatMap((word) => [word >> 8, word & 255]));
  return Buffer.concat([frame.subarray(0, 12), bytes, frame.subarray(12)]);
}

export function untagged(frame) {
  if (frame.readUInt16BE(12) !== DOT1Q) return { vlan: 'none', frame };
  return { vlan: frame.readUInt16BE(14) & 0xfff, frame: Buffer.concat([frame.subarray(0, 12), frame.subarray(16)]) };
}

export const sourceOf = (frame) => frame.toString('hex', 6, 12).replace(/..(?!$)/g, '$&:');

export class TrunkSwitch {
  /** What has come in by the trunk, as `{ vlan, frame }` without the tag. */
  heard = [];
  #wires = new Wires();

  /** `trunk` is a bridge, and `access` has one for each VLAN id, or for `none`. */
  async start(topology, trunk, access) {
    await this.#wires.open(topology, { ...access, [TRUNK]: trunk }, (link, bytes) => {
      if (link !== TRUNK) return this.send(link === 'none' ? bytes : tagged(bytes, Number(link)));
      const { vlan, frame } = untagged(bytes);
      this.heard.push({ vlan, frame });
      if (access[vlan]) this.#wires.send(`${vlan}`, frame);
    });
    // Frames reach this process in VXLAN. They need room for that, and their checksums filled in.
    await disableChecksumOffload('taps', ['eth0']);
    await ip('taps', [['link', 'set', 'eth0', 'mtu', 2000]]);
    const carriers = (await listLinks(undefined)).filter(({ master }) => master === 'br-taps');
    await ip(
      undefined,
      carriers.map(({ name }) => ['link', 'set', name, 'mtu', 2000]),
    );
    return this;
  }

  /** Sends a frame out by the trunk, as it is. */
  send(frame) {
    this.#wires.send(TRUNK, frame);
  }

  /** The VLANs in which this MAC has sent. */
  vlansOf(mac) {
    return [...new Set(this.heard.filter(({ frame }) => sourceOf(frame) === mac).map(({ vlan }) => vlan))];
  }

  close() {
    this.#wires.close();
  }
}
