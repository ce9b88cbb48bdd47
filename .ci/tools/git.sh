# pre-commit, and a git that can keep its refs in a reftable, as bin/newest-git.
micromamba create --yes --quiet --prefix "$PWD/conda" --override-channels -c conda-forge 'git>=2.45'
python3 -m venv pre-commit
pre-commit/bin/pip install --quiet pre-commit==4.2.0
ln -s "$PWD/conda/bin/git" bin/newest-git
ln -s "$PWD/pre-commit/bin/pre-commit" bin
