// node-oidc-provider on a free loopback port, which it prints. The argument is the module's path.
// A login's first token lasts a second. A refresh token works once; its reuse ends the login.
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";

const { default: Provider } = await import(process.argv[2]);
const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const issuer = `http://127.0.0.1:${server.address().port}`;
const provider = new Provider(issuer, {
  scopes: ["openid", "offline_access", "tools"],
  features: {
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: { getResourceServerInfo: () => ({ scope: "tools" }) },
  },
  issueRefreshToken: () => true,
  rotateRefreshToken: true,
  ttl: { AccessToken: (context) => (context.oidc.params.refresh_token ? 3600 : 1) },
});

let refreshes = 0;
provider.use(async (context, next) => {
  if (context.path === "/test/status") {
    const token = await provider.AccessToken.find(context.query.token);
    context.body = { valid: Boolean(token), refreshes };
    return;
  }
  await next();
  if (context.oidc?.params?.refresh_token) {
    refreshes += 1;
    await sleep(2000); // Long enough for another process to want a token meanwhile.
  }
});
server.on("request", provider.callback());
console.log(`issuer ${issuer}`);
