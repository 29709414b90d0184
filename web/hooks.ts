import { useEffect, useState } from 'preact/hooks';

export interface Loaded<T> {
  /** The last answer; it stays while later attempts fail. */
  readonly data: T | undefined;
  readonly error: Error | undefined;
  readonly reload: () => void;
}

/** Loads when `key` changes, and with `everyMs` again and again while the tab is shown. */
export function useLoaded<T>(key: string, load: () => Promise<T>, everyMs?: number): Loaded<T> {
  const [state, setState] = useState<{ key: string; data?: T | undefined; error?: Error }>({ key });
  const [round, setRound] = useState(0);
  // `key` stands for all that `load` depends on.
  useEffect(() => {
    let ended = false;
    let timer: number | undefined;
    const later = (): void => {
      if (everyMs && !ended) timer = window.setTimeout(() => (document.hidden ? later() : attempt()), everyMs);
    };
    const attempt = (): void =>
      void load()
        .then(
          (data) => ended || setState({ key, data }),
          (error) => ended || setState((last) => ({ key, data: last.key === key ? last.data : undefined, error })),
        )
        .then(later);
    attempt();
    return () => {
      ended = true;
      clearTimeout(timer);
    };
  }, [key, round]);
  const { data, error } = state.key === key ? state : { data: undefined, error: undefined };
  return { data, error, reload: () => setRound((last) => last + 1) };
}

export interface Action {
  readonly busy: boolean;
  readonly error: Error | undefined;
  /** Does nothing while earlier work is under way. Buttons stay enabled, as a disabled one loses the focus. */
  readonly run: (work: () => Promise<unknown>) => void;
}

export function useAction(): Action {
  const [state, setState] = useState<{ busy: boolean; error: Error | undefined }>({ busy: false, error: undefined });
  const run: Action['run'] = (work) => {
    if (state.busy) return;
    setState({ busy: true, error: undefined });
    work().then(
      () => setState({ busy: false, error: undefined }),
      (error) => setState({ busy: false, error }),
    );
  };
  return { ...state, run };
}
