import stock from '../../openstack/vitest.config.js';

export default { test: { ...stock.test, name: 'stock-clients', include: ['test/platforms/stock-clients/*.test.ts'] } };
