# Two web projects by other people, as they were published, and all that they install, for the test
# of a day's work. The test serves `wheels`, `tarballs` and `metadata.json` as its registries.
mkdir httpbin sqlmesh wheels tarballs download

python3 -m venv pip
pip/bin/pip download --quiet --dest download --no-deps --no-binary httpbin,sqlmesh \
  httpbin==0.10.2 sqlmesh==0.200.0
for project in httpbin sqlmesh; do
  tar -xzf download/$project-*.tar.gz --strip-components=1 --no-same-owner -C $project
done
pip/bin/pip wheel --quiet --wheel-dir wheels httpbin==0.10.2 flask==3.0.3 werkzeug==3.0.6 \
  humanize==4.12.1 pytest==8.3.5 setuptools==78.1.0 wheel==0.45.1
rm wheels/httpbin-*
pip/bin/pip install --quiet uv==0.9.5
cp pip/bin/uv bin/newest-uv

npm install --silent --prefix pnpm pnpm@10.18.3
ln -s "$PWD/pnpm/node_modules/.bin/pnpm" bin
# Adding a package to the monorepo also installs @vitest/ui, an optional peer in its lock file.
(cd tarballs && npm pack --silent bottleneck@2.19.5 ms@2.1.3 @vitest/ui@3.2.4 >/dev/null)

# `store` is that of a developer who works on one application of the monorepo. To add a package
# there, pnpm asks the registry about every package in the lock file.
cp -a sqlmesh download/tried
pnpm=("$PWD/bin/pnpm" --silent "--store-dir=$PWD/store" "--cache-dir=$PWD/download/cache")
(
  cd download/tried
  "${pnpm[@]}" install --frozen-lockfile --filter react --filter sqlmesh-extension-bus --filter .
  "${pnpm[@]}" --filter react add --lockfile-only bottleneck@2.19.5
)
python3 - >metadata.json <<'PYTHON'
import json, pathlib

lock, found = pathlib.Path("download/tried/pnpm-lock.yaml").read_text(), {}
for file in pathlib.Path("download/cache").glob("metadata*/**/*.json"):
    package = json.loads(file.read_text())
    name, versions = package["name"], package["versions"]
    found[name] = {number: each for number, each in versions.items() if f"{name}@{number}" in lock}
print(json.dumps(found))
PYTHON
rm -rf download pip

# The test finds this folder through PATH.
printf '#!/bin/sh\necho "%s"\n' "$PWD" >bin/remit-test-web
chmod +x bin/remit-test-web
