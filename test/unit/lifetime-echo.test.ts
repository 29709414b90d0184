import { expect, test } from 'vitest';
import { newServer } from '../support/api.js';

test("only the answer to a policy's update has its lifetime as it was sent", async () => {
  const { member } = await newServer();
  for (const path of ['vpn/ikepolicies', 'vpn/ipsecpolicies']) {
    const { id } = await member.create(path);
    for (const value of [1000, '2000']) {
      expect((await member.update(path, id, { lifetime: { value } })).lifetime).toEqual({ units: 'seconds', value });
    }
    expect((await member.get(`${path}/${id}`)).lifetime.value).toBe(2000);
  }
});
