import { expect, test } from 'vitest';
import { judgeAgentUnit, judgeIkeUnits, judgeProfiles } from '../../dist/cli/doctor/service-checks.js';
import { allowsReadAndWrite, findEnforced } from '../../dist/linux/apparmor.js';
import { parseUnits } from '../../dist/linux/systemd.js';

const found = (level, text) => ({ level, text: expect.stringContaining(text) });

test('a unit whose restart would end tunnels is a failure, and one that is not installed is left out', () => {
  const [right, wrong, ...others] =
    parseUnits(`MainPID=7\nKillMode=process\nRestart=on-failure\nId=culvert.service\nLoadState=loaded

MainPID=0\nKillMode=control-group\nId=absent.service\nLoadState=not-found

MainPID=0\nKillMode=mixed\nRestart=always\nId=culvert-agent.service\nLoadState=loaded\n`);
  expect(others).toEqual([]);
  expect(judgeAgentUnit(right, false)).toEqual([found('ok', 'culvert.service')]);
  expect(judgeAgentUnit(right, true)).toEqual([found('fail', 'mounts of its own')]);
  expect(judgeAgentUnit(wrong, false)).toEqual([found('fail', 'culvert-agent.service has KillMode=mixed')]);
});

test.each(['no', 'on-abnormal'])('a unit with Restart=%s gets a warning', (restart) => {
  const [unit] = parseUnits(`KillMode=process\nRestart=${restart}\nId=culvert.service\nLoadState=loaded\n`);
  expect(judgeAgentUnit(unit, false)).toEqual([found('ok', 'outlive'), found('warn', `Restart=${restart}`)]);
});

test("the host's own IKE daemon is named once, and only while it runs", () => {
  const unit = (id, state) => `Id=${id}\nLoadState=loaded\nActiveState=${state}\n`;
  const starter = unit('strongswan-starter.service', 'active');
  expect(judgeIkeUnits(parseUnits([starter, unit('strongswan.service', 'inactive'), starter].join('\n')))).toEqual([
    found('warn', 'mask --now strongswan-starter.service'),
  ]);
});

test('only an enforced profile of the very program counts', () => {
  const profiles =
    '/usr/sbin/charon-systemd (enforce)\n/usr/sbin/swanctl (complain)\n/usr/lib/ipsec/charon (enforce)\n';
  expect(findEnforced(profiles, 'charon')).toBe('/usr/lib/ipsec/charon');
  expect(findEnforced(profiles, 'swanctl')).toBeUndefined();
  expect(findEnforced('swanctl (enforce)\n', 'swanctl')).toBe('swanctl');
});

test("the kernel's answer must allow both reading and writing", () => {
  const answer = (allow, deny) => `allow 0x${allow}\ndeny 0x${deny}\naudit 0x00000000\nquiet 0x00000000\n`;
  expect(allowsReadAndWrite(answer('0000337e', '00000000'))).toBe(true);
  expect(allowsReadAndWrite(answer('00000244', '00000000'))).toBe(false);
  expect(allowsReadAndWrite(answer('0000337e', '00000002'))).toBe(false);
  expect(() => allowsReadAndWrite('')).toThrow('not understood');
});

test('each profile gets its advice', () => {
  expect(judgeProfiles({}, [])).toEqual([]);
  expect(judgeProfiles({ charon: 'charon', swanctl: 'swanctl' }, [])).toEqual([
    found('ok', 'confines charon'),
    found('ok', 'nsenter --mount'),
  ]);
  expect(judgeProfiles({ charon: 'charon' }, ['/run/charon.vici'])).toEqual([found('fail', 'denies /run/charon.vici')]);
});
