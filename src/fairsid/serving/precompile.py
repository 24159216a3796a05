"""`python -m fairsid.serving.precompile FOLDER` compiles the kernels that its models start with.

A Bento's image does so as it is built, since a container forgets what it has compiled.
"""

import sys
from pathlib import Path

from fairsid.recommend.recommender import Recommender
from fairsid.serving.follower import warmed
from fairsid.store.store import Store

if __name__ == "__main__":
    for version in Store(folder := Path(sys.argv[1])).versions():
        warmed(Recommender.load(folder, version, "cpu"))
