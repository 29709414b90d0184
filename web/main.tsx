import { render, type VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import { EXPIRED, type Login, logInWithToken, logOut, savedLogin } from './api.js';
import { Heading } from './parts.js';
import { Agents } from './views/agents.js';
import { ConnectionView } from './views/connection.js';
import { Connections } from './views/connections.js';
import { LogIn } from './views/log-in.js';
import { NewConnectionView } from './views/new-connection.js';

interface Session {
  readonly login: Login | null;
  /** Why there is no login. */
  readonly error?: Error;
}

const pathNow = (): string => location.hash.slice(1) || '/';

function App({ first }: { readonly first: Session }): VNode {
  const [{ login, error }, setSession] = useState(first);
  const [path, setPath] = useState(pathNow);
  useEffect(() => {
    addEventListener('hashchange', async () => {
      if (location.hash.startsWith('#token=')) setSession(await openSession());
      setPath(pathNow());
    });
    addEventListener(EXPIRED, () => setSession({ login: null, error: new Error('Your login has expired.') }));
  }, []);
  const link = (to: string, text: string): VNode => (
    <a href={`#${to}`} aria-current={path === to ? 'page' : undefined}>
      {text}
    </a>
  );
  const leave = (): void => {
    void logOut();
    setSession({ login: null });
  };
  return (
    <>
      <header>
        <strong>Culvert</strong>
        {login && (
          <>
            <nav aria-label="Views">
              {link('/', 'Connections')}
              {login.mayWrite && link('/new', 'New connection')}
              {login.isAdmin && link('/agents', 'Agents')}
            </nav>
            <span class="who">
              <bdi>{login.user}</bdi> in <bdi>{login.project}</bdi>
            </span>
            <button type="button" onClick={leave}>
              Log out
            </button>
          </>
        )}
      </header>
      <main key={`${login?.token} ${path}`}>
        {login ? viewOf(path, login) : <LogIn error={error} onLogin={(made) => setSession({ login: made })} />}
      </main>
    </>
  );
}

function viewOf(path: string, login: Login): VNode {
  const id = /^\/connections\/([\da-f-]{36})$/.exec(path)?.[1];
  if (id) return <ConnectionView id={id} login={login} />;
  if (path === '/') return <Connections login={login} />;
  if (path === '/new' && login.mayWrite) return <NewConnectionView />;
  if (path === '/agents' && login.isAdmin) return <Agents />;
  return (
    <>
      <Heading text="Nothing here" />
      <p>
        There is no such view for your role. <a href="#/">Go to the connections</a>.
      </p>
    </>
  );
}

/** A link may bring a token, which is taken out of the address at once. */
async function openSession(): Promise<Session> {
  const token = /^#token=([\w.=-]+)/.exec(location.hash)?.[1];
  if (!token) return { login: savedLogin() };
  history.replaceState(null, '', '#/');
  return logInWithToken(token).then(
    (login) => ({ login }),
    (error) => ({ login: null, error }),
  );
}

render(<App first={await openSession()} />, document.getElementById('app') as HTMLElement);
