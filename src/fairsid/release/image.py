"""Have a Bento's image compile the request path as it is built."""

from pathlib import Path

from ruamel.yaml import YAML

# BentoML copies src/ only after such steps, hence the mount. Numba reads only a cache that it may
# write to, hence the owner.
PRECOMPILE = (
    "--mount=type=bind,source=src,target=/bento mkdir -p src && cd src && cp -r /bento/fairsid . "
    "&& python -m fairsid.serving.precompile /bento && chown -R bentoml:bentoml ."
)


def add_precompiling(bento: Path) -> None:
    """To a built one, as a bentofile can state no such step."""
    yaml, dockerfile = YAML(), bento / "env" / "docker" / "Dockerfile"
    facts = yaml.load(path := bento / "bento.yaml")
    if "image" not in facts:  # The user's bentofile has its own Dockerfile template, or Conda.
        return
    # `bentoml containerize` writes a Dockerfile from this, and `docker build` reads the stored one.
    facts["image"].setdefault("post_commands", []).append(PRECOMPILE)
    yaml.dump(facts, path)
    before, copy, after = dockerfile.read_text().rpartition("\nCOPY ")
    dockerfile.write_text(f"{before}\nRUN {PRECOMPILE}\n{copy}{after}")
