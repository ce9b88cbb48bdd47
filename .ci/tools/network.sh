# Clients that must work through Remit's proxy, and mitmproxy, which plays a company's.
micromamba create --yes --quiet --prefix "$PWD/conda" --override-channels -c conda-forge \
  gh mitmproxy uv
ln -s "$PWD/conda/bin/gh" bin/pinned-gh
ln -s "$PWD/conda/bin/uv" bin/pinned-uv
ln -s "$PWD/conda/bin/mitmdump" bin
