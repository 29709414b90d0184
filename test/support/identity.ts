// The built-in identity of a server of api.ts, with the user "ann", who is a member of the project "acme".
import { expect } from 'vitest';
import { newServer } from './api.js';

export const PASSWORD = 'correct horse';

export async function newIdentity(settings = {}) {
  const server = await newServer(settings);
  const send = async (token, method, path, payload?, { subject = '', from = '127.0.0.1', headers = {} } = {}) => {
    const response = await server.app.inject({
      method,
      url: `/identity/v3/${path}`,
      payload,
      remoteAddress: from,
      headers: { ...(token && { 'x-auth-token': token }), 'x-subject-token': subject, ...headers },
    });
    const json = response.body ? response.json() : undefined;
    const id = response.headers['x-subject-token'];
    return { status: response.statusCode, headers: response.headers, json, id, message: json?.error?.message };
  };
  /** As an admin; it must succeed. */
  const manage = async (method, path, body?) => {
    const { status, json } = await send(server.admin.token, method, path, body);
    expect(status, JSON.stringify(json)).toBeLessThan(300);
    return json && Object.values(json)[0];
  };
  const logInBy = (method, proof, scope?, options?) =>
    send('', 'POST', 'auth/tokens', { auth: { identity: { methods: [method], [method]: proof }, scope } }, options);
  const logIn = ({ name = 'ann', password = PASSWORD, scope = { project: { name: 'acme' } }, ...options } = {}) =>
    logInBy('password', { user: { name, password, domain: { name: 'Default' } } }, scope, options);

  const project = await manage('POST', 'projects', { project: { name: 'acme' } });
  const addUser = async (name, role = 'member') => {
    const user = await manage('POST', 'users', { user: { name, password: PASSWORD } });
    await manage('PUT', `projects/${project.id}/users/${user.id}/roles/${role}`);
    return user;
  };
  const user = await addUser('ann');
  const credentials = `users/${user.id}/application_credentials`;
  const addCredential = (token, changes = {}) =>
    send(token, 'POST', credentials, { application_credential: { name: 'robot', ...changes } });
  return {
    ...server,
    send,
    manage,
    logIn,
    logInBy,
    addUser,
    project,
    user,
    credentials,
    addCredential,
    /** A new application credential of the token's user, with a token of its own. */
    async delegate(token, changes = {}) {
      const credential = (await addCredential(token, changes)).json.application_credential;
      const logInAgain = () => logInBy('application_credential', { id: credential.id, secret: credential.secret });
      return { ...credential, logInAgain, token: (await logInAgain()).id };
    },
    /** What the network API answers to a token. */
    statusWith: async (token, method = 'GET', app = server.app) => {
      const payload = method === 'POST' ? { network: {} } : undefined;
      return (await app.inject({ method, url: '/v2.0/networks', payload, headers: { 'x-auth-token': token } }))
        .statusCode;
    },
  };
}
