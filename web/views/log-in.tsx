import type { VNode } from 'preact';
import { HAS_DOMAINS, type Login, logInWithPassword, logInWithToken } from '../api.js';
import { Field, Form, Heading, Problem, type Values } from '../parts.js';

interface Props {
  readonly error: Error | undefined;
  readonly onLogin: (login: Login) => void;
}

export function LogIn({ error, onLogin }: Props): VNode {
  const withPassword = ({ text, exact }: Values): Promise<void> =>
    logInWithPassword(text('user'), exact('password'), text('project'), text('domain')).then(onLogin);
  return (
    <div class="card narrow">
      <Heading text="Log in" />
      <Problem error={error} />
      <Form submit="Log in" onSubmit={withPassword}>
        <Field label="User" name="user" autocomplete="username" required />
        <Field label="Password" name="password" autocomplete="current-password" secret required />
        <Field label="Project" name="project" hint="Empty for your default project." />
        {HAS_DOMAINS && <Field label="Domain" name="domain" hint="Empty for the default domain." />}
      </Form>
      <details>
        <summary>Use a token instead</summary>
        <Form submit="Use the token" onSubmit={({ text }) => logInWithToken(text('token')).then(onLogin)}>
          <Field label="Token" name="token" hint="From culvert token, or openstack token issue." secret required />
        </Form>
      </details>
    </div>
  );
}
