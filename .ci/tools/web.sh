# Two web projects by other people, their package managers, and all that they install, for the test
# of a day's work. The test serves `wheels` and `tarballs` as its registries.
mkdir flaskr vite wheels tarballs download

python3 -m venv pip
pip/bin/pip download --quiet --dest download --no-deps --no-binary flask flask==3.1.0
tar -xzf download/flask-*.tar.gz --strip-components=3 -C flaskr --wildcards '*/examples/tutorial'
pip/bin/pip download --quiet --dest wheels flask==3.1.0 humanize==4.12.1 pytest==8.3.5
pip/bin/pip install --quiet uv==0.9.5
cp pip/bin/uv bin/newest-uv

npm install --silent --prefix pnpm pnpm@10.18.3
ln -s "$PWD/pnpm/node_modules/.bin/pnpm" bin
npm install --silent --prefix download --before 2025-04-01 --ignore-scripts \
  bottleneck@2.19.5 create-vite@6.3.1 ms@2.1.3 vite@6.2.4
cp -a download/node_modules/create-vite/template-vanilla/. vite
for package in download/node_modules/{[!@]*,@*/*}; do
  [ ! -f "$package/package.json" ] || tar -czf "tarballs/${package##*/}.tgz" -C "$package" --transform 's,^\.,package,' .
done
rm -rf download pip

# The test finds this folder through PATH.
printf '#!/bin/sh\necho "%s"\n' "$PWD" >bin/remit-test-web
chmod +x bin/remit-test-web
