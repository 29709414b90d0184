/** What the views are made of. */
import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useId, useRef } from 'preact/hooks';
import { age } from '../src/model/units.js';
import type { Connection } from './api.js';
import { type Loaded, useAction } from './hooks.js';

type Children = { readonly children?: ComponentChildren };

/** A peer that calls from any address is known by its identity. */
export function peerOf({ peer_address, peer_id }: Pick<Connection, 'peer_address' | 'peer_id'>): string {
  return peer_address === '%any' ? `${peer_id} (any address)` : peer_address;
}

export function nameOf({ name, id }: { readonly name: string; readonly id: string }): string {
  return name || id.slice(0, 8);
}

/** It takes the focus, so that a keyboard or a screen reader starts at the top of each new view. */
export function Heading({ text }: { readonly text: string }): VNode {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => heading.current?.focus(), []);
  useEffect(() => {
    document.title = `${text} - Culvert`;
  }, [text]);
  return (
    <h1 ref={heading} tabIndex={-1}>
      <bdi>{text}</bdi>
    </h1>
  );
}

export function Card({ title, children }: Children & { readonly title: string }): VNode {
  return (
    <section class="card" aria-label={title}>
      <h2>{title}</h2>
      {children}
    </section>
  );
}

export function toneOf({ status, status_reason }: Pick<Connection, 'status' | 'status_reason'>): string {
  if (status === 'ACTIVE') return 'good';
  if (status === 'PENDING_UPDATE') return 'waiting';
  if (status_reason === 'admin_disabled') return 'off';
  return ['negotiating', 'waiting_for_peer', 'shadowed'].includes(status_reason ?? '') ? 'waiting' : 'bad';
}

export function Badge({ tone, children }: Children & { readonly tone: string }): VNode {
  return <span class={`badge ${tone}`}>{children}</span>;
}

export function Ago({ time }: { readonly time: string }): VNode {
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {age(time)} ago
    </time>
  );
}

export function Problem({ error }: { readonly error: Error | undefined }): VNode | null {
  return error ? (
    <p class="problem" role="alert">
      {error.message}
    </p>
  ) : null;
}

/** Says that data is on its way, missing or old. */
export function Progress({ of: { data, error, reload } }: { readonly of: Loaded<unknown> }): VNode | null {
  if (!error) return data === undefined ? <p class="quiet">Loading…</p> : null;
  return (
    <p class="problem" role="alert">
      {error.message} {data !== undefined && 'What is shown may be out of date. '}
      <button type="button" onClick={reload}>
        Try again
      </button>
    </p>
  );
}

export function Table({ columns, children }: Children & { readonly columns: readonly string[] }): VNode {
  return (
    <div class="scroll">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column} scope="col">
                {column}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>{children}</tbody>
      </table>
    </div>
  );
}

interface FieldProps {
  readonly label: string;
  readonly name: string;
  readonly hint?: string;
  readonly initial?: string;
  readonly required?: boolean;
  readonly secret?: boolean;
  readonly autocomplete?: string;
}

export function Field({ label, name, hint, initial, required, secret, autocomplete = 'off' }: FieldProps): VNode {
  const id = useId();
  const input = { id, name, required, autocomplete, defaultValue: initial, 'aria-describedby': hint && `${id}-hint` };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {secret ? <input type="password" {...input} /> : <input type="text" spellcheck={false} {...input} />}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

export interface Values {
  /** Without the spaces that come with pasting. */
  text(name: string): string;
  exact(name: string): string;
  all(name: string): string[];
}

interface FormProps extends Children {
  readonly submit: string;
  readonly onSubmit: (values: Values) => Promise<unknown>;
  readonly onCancel?: () => void;
}

/** What was typed stays when the server refuses it. */
export function Form({ submit, onSubmit, onCancel, children }: FormProps): VNode {
  const action = useAction();
  const send = (event: SubmitEvent): void => {
    event.preventDefault();
    const data = new FormData(event.currentTarget as HTMLFormElement);
    const exact = (name: string): string => String(data.get(name) ?? '');
    action.run(() =>
      onSubmit({ exact, text: (name) => exact(name).trim(), all: (name) => data.getAll(name).map(String) }),
    );
  };
  return (
    <form onSubmit={send} aria-busy={action.busy}>
      {children}
      <Problem error={action.error} />
      <div class="actions">
        <button type="submit" class="primary" aria-disabled={action.busy}>
          {submit}
        </button>
        {onCancel && (
          <button type="button" onClick={onCancel}>
            Cancel
          </button>
        )}
      </div>
    </form>
  );
}

/** A form in a modal dialog, which closes once it has done its work. */
export function Dialog(props: FormProps & { readonly title: string; readonly onClose: () => void }): VNode {
  const { title, onClose, onSubmit, submit, children } = props;
  const dialog = useRef<HTMLDialogElement>(null);
  const close = (): void => dialog.current?.close();
  useEffect(() => dialog.current?.showModal(), []);
  return (
    <dialog ref={dialog} aria-label={title} onClose={onClose}>
      <h2>{title}</h2>
      <Form submit={submit} onSubmit={(values) => onSubmit(values).then(close)} onCancel={close}>
        {children}
      </Form>
    </dialog>
  );
}
