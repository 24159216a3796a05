# `fairsid run` drives these stages; `dvc repro` runs them without Prefect.
# code.json holds a hash of each stage's code, and .fairsid/bin links to the fairsid that wrote it.
vars:
  - run_stage: PATH=".fairsid/bin:$PATH" fairsid stage

stages:
  validate:
    cmd: ${run_stage} validate
    deps: [data, expectations, forgotten.txt]
    params: [data, split, code.json: [validate]]
    outs: [artifacts/validate]

  embed:
    cmd: ${run_stage} embed
    deps: [artifacts/validate/dataset, parent]
    params: [device, embed, retrain.warm_start, code.json: [embed]]
    outs: [artifacts/embed]

  tokenize:
    cmd: ${run_stage} tokenize
    deps: [artifacts/validate/dataset, artifacts/embed, parent]
    params: [seed, device, tokenize, retrain.warm_start, code.json: [tokenize]]
    outs: [artifacts/tokenize]

  rebalance:
    cmd: ${run_stage} rebalance
    deps: [artifacts/tokenize]
    params: [seed, rebalance, code.json: [rebalance]]
    outs: [artifacts/rebalance]

  train:
    cmd: ${run_stage} train
    deps: [artifacts/validate/dataset, artifacts/tokenize, parent]
    params: [seed, device, model, train, retrain.max_epochs, recommend, code.json: [train]]
    outs: [artifacts/train]

  finetune:
    cmd: ${run_stage} finetune
    deps: [artifacts/validate/dataset, artifacts/rebalance, artifacts/train, parent]
    params: [seed, device, train, finetune, debias, recommend, code.json: [finetune]]
    outs: [artifacts/finetune]

  calibrate:
    cmd: ${run_stage} calibrate
    deps: [artifacts/validate/dataset, artifacts/finetune]
    params: [device, calibrate, debias, recommend, code.json: [calibrate]]
    outs: [artifacts/calibrate]

  audit:
    cmd: ${run_stage} audit
    deps:
      - artifacts/validate
      - artifacts/embed
      - artifacts/rebalance
      - artifacts/finetune
      - artifacts/calibrate
      - parent
    # The bundle records every setting that shaped it.
    params: [seed, device, data, split, embed, tokenize, rebalance, model, train, finetune,
             debias, recommend, calibrate, retrain, code.json: [audit]]
    outs: [artifacts/audit]
    metrics:
      - metrics.json:
          cache: false

plots:
  - artifacts/audit/plots/frontier.json:
      {x: dgu, y: ndcg, template: scatter, title: Accuracy against popularity bias}
  - artifacts/audit/plots/exposure.json:
      {x: fifth, y: [histories, lists], title: Share by fifth of popularity}
  - artifacts/audit/plots/reliability.json:
      {x: predicted, y: observed, title: Reliability}
