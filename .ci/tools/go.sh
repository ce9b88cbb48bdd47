# Go, for the tests of its settings and its module cache.
micromamba create --yes --quiet --prefix "$PWD/conda" --override-channels -c conda-forge go-nocgo=1.24
ln -s "$PWD/conda/bin/go" bin
