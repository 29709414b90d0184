// UDP probes that tell where a packet arrived, and from which source.
import { execFile, spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { expect } from 'vitest';
import { ip } from '../../../dist/linux/ip.js';
import { waitFor } from '../../../dist/runtime/wait.js';
import { PATIENT } from './stock.js';

const PORT = 9999;

const LISTEN = `
const socket = require('node:dgram').createSocket('udp4');
socket.on('message', (label, { address, port }) => {
  console.log(label + ' ' + address);
  socket.send(process.argv[1] + ' from ' + address, port, address, () => {});
});
socket.bind(${PORT}, () => console.log('ready'));`;

/** Each flow has a source port of its own, and sends until it is answered or the time is up. */
const ASK = `
const [to, from, label, flows, ms] = process.argv.slice(1);
const ask = () => new Promise((resolve) => {
  const socket = require('node:dgram').createSocket('udp4').on('message', (answer) => resolve(String(answer)));
  socket.bind(0, from, () => {
    const send = () => socket.send(label, ${PORT}, to, () => {});
    send();
    setInterval(send, 200);
    setTimeout(resolve, Number(ms), 'no answer');
  });
});
Promise.all(Array.from({ length: Number(flows) }, ask)).then((answers) => {
  console.log([...new Set(answers)].sort().join(', '));
  process.exit();
});`;

/** Runs a program in a namespace, and gives its output. */
export async function runIn(namespace, ...command) {
  return (await promisify(execFile)('ip', ['netns', 'exec', namespace, ...command])).stdout.trim();
}

export class Probes {
  #listeners = [];
  #arrivals = [];

  /** From now on the namespace answers probes with "`name` from SOURCE". */
  async listen(name, namespace) {
    const command = ['netns', 'exec', namespace, process.execPath, '-e', LISTEN, name];
    const child = spawn('ip', command, { stdio: ['ignore', 'pipe', 'inherit'] });
    this.#listeners.push(child);
    createInterface(child.stdout).on('line', (line) => {
      const [label, source] = line.split(' ');
      this.#arrivals.push({ name, label, source });
    });
    await waitFor(`${name} to listen`, () => this.#arrivals.some((each) => each.name === name), PATIENT);
  }

  /** The distinct answers that `flows` flows get. */
  ask(namespace, to, { from = '0.0.0.0', label = 'probe', flows = 1 } = {}) {
    return runIn(namespace, process.execPath, '-e', ASK, to, from, label, `${flows}`, '3000');
  }

  /** Waits until a probe gets this answer. */
  answers(namespace, to, answer, options) {
    return expect.poll(() => this.ask(namespace, to, options)).toBe(answer);
  }

  /** Where packets arrive that a host sends from `from` to `to`, by way of the address `via`. */
  async inject({ namespace, address }, { from = address, to, via }) {
    const label = randomUUID();
    const forged = (verb) => (from === address ? [] : [['address', verb, `${from}/32`, 'dev', 'lo']]);
    await ip(namespace, [...forged('add'), ['route', 'add', to, 'via', via]]);
    await this.ask(namespace, to, { from, label });
    await ip(namespace, [...forged('delete'), ['route', 'delete', to]]);
    return [...new Set(this.#arrivals.filter((each) => each.label === label).map(({ name }) => name))];
  }

  stop() {
    for (const child of this.#listeners.splice(0)) child.kill();
  }
}
