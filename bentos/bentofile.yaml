# The flow builds from a staging folder that holds only this file, service.py, the fairsid
# package, a generated requirements.txt, one bundle and one snapshot.
service: service:Fairsid
python:
  requirements_txt: requirements.txt
  lock_packages: false
# BentoML reads this before it imports the service.
envs:
  - {name: BENTOML_DO_NOT_TRACK, value: "true"}
