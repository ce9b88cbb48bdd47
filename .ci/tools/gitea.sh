# A real forge, for the test that leads from a webhook to a signed-in approver.
micromamba create --yes --quiet --prefix "$PWD/conda" --override-channels -c conda-forge gitea
ln -s "$PWD/conda/bin/gitea" bin
