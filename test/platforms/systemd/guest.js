// The disk of build-disk, booted by QEMU. What the guest writes is lost when it ends.
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

// With norandmaps a program has the same addresses at every start, so QEMU translates it only once.
// The kernel's rate limit would hide some of AppArmor's denials.
const KERNEL_ARGUMENTS = `root=/dev/vda console=ttyS0 panic=-1 mitigations=off cryptomgr.notests no_timer_check norandmaps
  quiet systemd.show_status=true systemd.default_timeout_start_sec=600 systemd.default_device_timeout_sec=600
  sysctl.kernel.printk_ratelimit=0`;

export class Guest {
  #qemu;
  #answers = new EventEmitter();
  #ended;
  #count = 0;

  /** The guest can read the folder `shared` as /mnt. Its console is logged there. */
  constructor(image, shared) {
    const consoleFile = join(shared, 'console');
    this.#qemu = spawn(
      'qemu-system-x86_64',
      [
        ['-accel', 'tcg', '-cpu', 'qemu64,+rdrand', '-smp', '1', '-m', '2048'],
        ['-nodefaults', '-nic', 'none', '-display', 'none', '-serial', `file:${consoleFile}`, '-serial', 'stdio'],
        ['-kernel', join(image, 'vmlinuz'), '-initrd', join(image, 'initrd.img')],
        ['-append', KERNEL_ARGUMENTS.replace(/\s+/g, ' ')],
        ['-drive', `file=${join(image, 'disk')},format=raw,if=virtio,snapshot=on`],
        ['-virtfs', `local,path=${shared},mount_tag=shared,security_model=none,readonly=on`],
      ].flat(),
      { stdio: ['pipe', 'pipe', 'inherit'] },
    );
    this.#ended = once(this.#qemu, 'exit');
    this.console = () => readFileSync(consoleFile, 'utf8');
    createInterface({ input: this.#qemu.stdout }).on('line', (line) => {
      const [id, status, output = ''] = line.split(' ');
      this.#answers.emit(id, { status: Number(status), output: Buffer.from(output, 'base64').toString().trim() });
    });
  }

  async booted() {
    await this.#answer('booted');
    await this.run('mount -t 9p -o ro,trans=virtio,msize=512000 shared /mnt');
  }

  /** Runs a bash script as root, up to its first failure. */
  attempt(script) {
    const id = String(++this.#count);
    this.#qemu.stdin.write(`${id} ${Buffer.from(script).toString('base64')}\n`);
    return this.#answer(id);
  }

  /** Gives the script's output, and throws if it fails. */
  async run(script) {
    const { status, output } = await this.attempt(script);
    if (status !== 0) throw new Error(`Status ${status} from: ${script}\n${output}`);
    return output;
  }

  async reboot() {
    // The shell may be stopped before it answers.
    this.#qemu.stdin.write(`reboot ${Buffer.from('systemctl reboot').toString('base64')}\n`);
    await this.booted();
  }

  async stop() {
    this.#qemu.kill('SIGKILL');
    await this.#ended;
  }

  async #answer(id) {
    const ended = this.#ended.then(() => Promise.reject(new Error(`The guest ended:\n${this.console().slice(-2000)}`)));
    return (await Promise.race([once(this.#answers, id), ended]))[0];
  }
}
