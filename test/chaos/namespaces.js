/** A router's namespace on each host that has one, by the name that it has in the lab. */
export function namespacesOf(cloud, routerId) {
  const name = `${cloud.lab.ovnRemotes ? 'qvpn' : 'qrouter'}-${routerId}`;
  return cloud.lab.hosts
    .filter(({ machine }) => machine.namespaces().includes(name))
    .map((host) => ({ host, namespace: host.machine.labNameOf(name) ?? name }));
}
