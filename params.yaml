# Every setting of fairsid. Edit it here, or with `fairsid run --set KEY=VALUE`.

# crab or fsgr: that paper's whole system, in place of the sources and the ranker. Settings that say
# auto below follow it.
recipe: default
# The same seed gives the same model.
seed: 0
# Where stages run. auto: a GPU if there is one.
device: auto
# Event types to predict; empty for the strongest that have 5,000 events.
objective: []
# Named sets of a request's fields, such as `home: {k: 12, variety: 0.5}`. A site then sends only
# `row`. The service follows changes with no restart.
rows: {}

data:
  # The event log.
  events: null
  # The item catalogue.
  items: null
  # What was shown, where, and what came of it.
  impressions: null
  # Users' attributes, such as country or age.
  users: null
  # Semantic IDs that were made elsewhere, in place of a fitted tokenizer.
  ids: null
  # Names of the event log's columns, if it has no header.
  columns: []
  # The same for the catalogue.
  catalogue_columns: []
  # A SELECT that makes the event log from its file, the table export.
  query: null
  # The same for the catalogue.
  catalogue_query: null
  # Column of user ids, if its name is not a usual one.
  user_column: null
  # Column of the ids that visitors have before they sign in, if its name is not a usual one.
  anonymous_column: null
  # Column of item ids in the logs, if its name is not a usual one.
  item_column: null
  # Column of times (none for file order), if its name is not a usual one.
  time_column: null
  # Column of session ids, if its name is not a usual one.
  session_column: null
  # Column of order or invoice numbers, if its name is not a usual one.
  order_column: null
  # Column of event types, if its name is not a usual one.
  type_column: null
  # Column of orders' statuses, if its name is not a usual one.
  status_column: null
  # Column of ratings, if its name is not a usual one.
  rating_column: null
  # Column of quantities, if its name is not a usual one.
  quantity_column: null
  # Column of request ids in the impressions, if its name is not a usual one.
  request_column: null
  # Column of positions in the impressions, if its name is not a usual one.
  position_column: null
  # Column of clicks, if its name is not a usual one.
  click_column: null
  # Column of item ids in the catalogue, if its name is not a usual one.
  catalogue_id_column: null
  # Column of titles, if its name is not a usual one.
  title_column: null
  # Column of the products that variants belong to, if its name is not a usual one.
  item_group_column: null
  # Column of availability in the catalogue, if its name is not a usual one.
  available_column: null
  # Column of your own item vectors, if its name is not a usual one.
  vector_column: null
  # Catalogue columns that follow the title in an item's text; empty for all.
  text_columns: []
  # Catalogue columns that are categories or the price; empty to find them.
  attribute_columns: []
  # 0/1 columns of the impressions besides the click; empty for usual names.
  outcome_columns: []
  # Context columns of the impressions; empty for usual names such as device.
  context_columns: []
  # Encoding of text files that are not UTF-8, UTF-16 or Windows-1252.
  encoding: null
  # A pattern such as "%d/%m/%Y", or a unit: s, ms, us, ns or excel.
  time_format: null
  # Zone of the times that name none.
  time_zone: UTC
  # Event types that count; empty for all but returns, removals and the like.
  event_types: []
  # Lowest rating that counts as an event.
  min_rating: null
  # Ids of items to leave out, besides plain fees.
  ignore_items: []
  # Ids of items that only look like fees or postage.
  keep_items: []
  # User ids that mean no user. Empty: guest, and giants such as 0.
  guest_ids: []
  # Keep rows with no user, each session or order as a user of its own.
  guests_as_sessions: false
  # Users with more events are dropped as robots; by default 10,000 or 100 times the median,
  # whichever is more.
  max_user_events: null
  # Share of a file's rows that may be unreadable.
  max_unreadable_share: 0.1

split:
  # Hold out the newest events, each user's last two, or whole users.
  method: time
  # Most that validation, and test, may take of the events (time) or the users.
  share: 0.1
  # A time window ends once it holds this many targets. null: take the share.
  targets: 20000
  # Windows before validation, half as long, that the ranker learns from.
  windows: 3
  # Most returning users that are scored in each held-out part. null: 50,000, or fewer in a large
  # catalogue.
  max_users: null

embed:
  # Text encoder: a Hugging Face name or a folder. Its outputs are mean-pooled. auto: one that reads
  # the catalogue's script.
  model: auto
  # An item's text is cut to this many tokens.
  max_tokens: 128

tokenize:
  # bsq (balanced, from FSGR), rq_vae (plain) or rq_kmeans. auto: bsq, or the recipe's.
  method: auto
  # Tokens in a Semantic ID.
  levels: 3
  # Codewords a level. null: from the catalogue, up to 256, or 1,024 in a paper's recipe.
  codewords: null
  # Weight of what an item is chosen with, beside its own vector's 1. auto: 0, or the recipe's.
  collaborative: auto
  # Dimensions that whitening keeps.
  dimensions: 256
  # Size of a codeword in bsq and rq_vae. auto: 32, or the recipe's.
  latent: auto
  # Training steps of bsq and rq_vae.
  steps: 400
  # Weight of bsq's optimal-transport loss, once warmed up. auto: 0.1, or the recipe's.
  transport_weight: auto

rebalance:
  # Share of each level's tokens to split. auto: 0.1, or the recipe's.
  share: auto
  # The levels to split, counted from 1. null: all.
  levels: null
  # Most tokens that one token becomes.
  max_pieces: 3
  # Weight of equal popularity against tightness of the pieces.
  balance: 1.0

model:
  # A Hugging Face causal language model, by name or folder. null: a small transformer, trained from
  # scratch.
  backbone: null
  # Rank of a language model's LoRA in stage one.
  lora_rank: 16
  # Width of embeddings and of the small transformer.
  width: 128
  # Layers of the small transformer.
  layers: 2
  # Its attention heads. They must divide the width.
  heads: 2
  # Its dropout rate. auto: 0.4, or the recipe's.
  dropout: auto
  # The model reads this many last events. auto: 32, or the recipe's.
  history: auto
  # Levels generated before items are scored. null: from the catalogue's size.
  generated_levels: null

train:
  # Stage one stops here at the latest. auto: 40, or the recipe's.
  max_epochs: auto
  # Stage one stops after this many epochs with no better NDCG. auto: 3, or the recipe's.
  patience: auto
  # AdamW's learning rate in stage one.
  learning_rate: 0.003
  # AdamW's weight decay in stage one.
  weight_decay: 0.1
  # Targets a step. null: from the size of the log, up to 2,048.
  batch_size: null
  # Sampled negatives in the dense loss.
  negatives: 1024
  # Chance that a step hides an item's own embedding.
  item_dropout: 0.2
  # Each process takes its part of a step in this many pieces.
  accumulation: 1
  # Recompute the backbone's activations, to save memory.
  gradient_checkpointing: false

finetune:
  # Stage two stops here at the latest.
  max_epochs: 3
  # AdamW's learning rate in stage two. auto: 0.001, or the recipe's.
  learning_rate: auto
  # Rank of the LoRA adapters in stage two.
  lora_rank: 8
  # LoRA's scale is this over the rank.
  lora_alpha: 16
  # Weight of CRAB's tree regularizer. auto: 0.2, or the recipe's.
  tree_weight: auto
  # Stage two keeps its fairest epoch within this share of stage one's NDCG.
  tolerance: 0.02

rank:
  # Most requests that the ranker learns from, over all windows.
  requests: 24000
  # Most training steps of each of its networks.
  max_steps: 4000
  # Where fewer targets than this are new items, the ranker learns from some that pass for new.
  new_item_share: 0.05
  # What to leave out, such as source.text or features.price.
  without: []

debias:
  # Share of validation NDCG@10 to trade for fairer exposure.
  budget: 0.02
  # Least share of slots to seek for items with no demand.
  floor: 0.03
  # A catalogue column, such as seller, whose values are evened out too.
  column: null
  # Even out bands of recent demand, or the papers' popularity (DGU).
  groups: demand
  # FSGR's correction at a fixed strength, and no offsets. 0: neither. auto: null, or the recipe's.
  strength: auto
  # Correct the scores when decoding, or the loss in stage two.
  form: decode
  # Correct by item, recent, prefix or token events, in place of the offsets. auto: null, or the
  # recipe's.
  frequencies: auto
  # How a token's correction changes by level: rising, falling or flat.
  schedule: rising

recommend:
  # Leave out what the user already chose. auto: unless users repeat.
  exclude_seen: auto
  # A source scores up to this many items, which beats a search.
  exact_up_to: 30000
  # How wide a search is: the items scored for each candidate, or under a paper's recipe the IDs
  # kept. auto: 96, or the recipe's.
  beam_width: auto

calibrate:
  # How hard each context's curve is pulled toward the shared one.
  shrinkage: 1.0
  # Catalogue columns, such as the seller, that are contexts of probabilities.
  item_columns: []
  # With impressions: the inference head's share of the ranker's loss on them.
  alpha: 0.01

retrain:
  # When the inputs change, go on from the champion and keep its IDs.
  warm_start: true
  # The generator's epochs in a warm run.
  max_epochs: 1
  # The generator's epochs over each window, last over the test window. 0: one over the others, and
  # serve as audited.
  last_pass_epochs: 1

launch:
  # Training processes a machine: one for each GPU.
  processes: 1
  # Machines that run the training stages together.
  machines: 1
  # With several machines: HOST:PORT on one of them, where they meet.
  rendezvous: null
  # A Dask scheduler, as tcp://HOST:8786. Its workers encode the items' text, and make the scoring
  # flow's lists.
  cluster: null

intake:
  # Share of its rows that an input may lose between two runs.
  max_shrinkage: 0.2
  # Share of the earlier events that may vanish from a log's span.
  max_loss: 0.03
  # How many times larger the event log may become.
  max_growth: 5
  # Share of the last log's users, and items, that must remain.
  min_overlap: 0.5
  # Share of the rows that may change their event type.
  max_mix_change: 0.25

gate:
  # Reject a model whose NDCG@10 is surely over this share below a rival's. null: debias.budget.
  margin: null
  # Reject one whose demand gap is surely above this, and the best baseline's.
  max_gap: 0.5
  # Reject one whose demand gap is surely this much above the champion's.
  fairness_margin: 0.1
  # Reject one whose probabilities are surely off by this factor.
  calibration_margin: 2
  # Hold a model that passes until a person runs `fairsid models promote`.
  approval: false

registry:
  # An MLflow server, which then keeps the bundles too. null: a local database.
  uri: null
  # The registered model. Workspaces with one server and name share versions.
  name: fairsid

serve:
  # cuda: the Bento asks for a GPU, and does not start without one.
  device: auto
  # Processes, each with its own copy of the model.
  workers: 1
  # A folder or s3://BUCKET/PATH. Snapshots and hidden items are sent there, and Bentos follow it.
  snapshots: null
  # Whether Bentos and serve.snapshots get users' ids and histories.
  include_users: true
  # A folder in which to log every recommended item. An A/B test always logs.
  exposure_log: null
  # Whether the exposure log gives a run its impressions, if it has none.
  learn_from_exposure: true
  # Where posted events are kept: a folder, or redis://HOST:PORT/0 for replicas. By default, in the
  # workspace.
  events: null
  # How long a posted event is kept.
  event_days: 90
  # The most that each worker accepts.
  events_per_second: 5000
  # An A/B test's versions and shares, the control first: 3=90,4=10.
  arms: null
  # The test's label. A new one deals the users afresh.
  experiment: null
