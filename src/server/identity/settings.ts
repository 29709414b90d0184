/** Where the built-in identity is, below the server's root. */
export const IDENTITY_PATH = '/identity';
export const REGION = 'RegionOne';
/** The only one. */
export const DOMAIN = { id: 'default', name: 'Default' } as const;
