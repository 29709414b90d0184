/** Where the built-in identity is, below the server's root. */
export const IDENTITY_PATH = '/identity';
export const REGION = 'RegionOne';
/** There are no other domains. */
export const DOMAIN = { id: 'default', name: 'Default' } as const;
