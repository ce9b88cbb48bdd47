# A certified OAuth provider, for the test of `remit login`. The test finds its module through PATH.
npm install --silent --prefix provider oidc-provider@8.8.1
printf '#!/bin/sh\necho "%s"\n' "$PWD/provider/node_modules/oidc-provider/lib/index.js" >bin/remit-test-oauth
chmod +x bin/remit-test-oauth
