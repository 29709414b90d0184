/** This is kept apart from the renderers, so that the command line's help and the console need not load them. */
export const PEER_FORMATS = ['sheet', 'strongswan', 'libreswan', 'vyos'] as const;
export type PeerFormat = (typeof PEER_FORMATS)[number];
