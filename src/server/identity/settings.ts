export interface IdentitySettings {
  readonly tokenLifetimeMs: number;
  /** The logarithm of scrypt's cost. */
  readonly passwordRounds: number;
  /** The server's root as clients see it, where that is not what their requests say. */
  readonly publicUrl?: string | undefined;
  /** Whether the `X-Forwarded-*` headers of the nearest proxy are believed. */
  readonly behindProxy?: boolean;
}

/** Where the built-in identity is, below the server's root. */
export const IDENTITY_PATH = '/identity';
export const REGION = 'RegionOne';
/** The only one. */
export const DOMAIN = { id: 'default', name: 'Default' } as const;
