#!/usr/bin/env bash
# From the 4x4 grid to a rescored hybrid, one change at a time: hmm_to_neural.sh TRAIN VAL TEXT OUT
set -euo pipefail
train=$1 val=$2 text=$3 out=$4
rescorer=${RESCORER:-openai-community/gpt2}
TIMEFORMAT="processor seconds: %U user, %S system"

train_system() {
  local name=$1
  shift
  time hmmhtr run "$train" --val "$val" --text "$text" --out "$out/$name" "$@"
}

# Recognize with the model $2, and compare the readings, named $1, with those of the previous step.
add_step() {
  local name=$1 model=$2
  shift 2
  time hmmhtr recognize "$out/$model" "$val" -o "$out/$name.tsv" --jobs 1 "$@"
  hmmhtr compare "$val" "$out/$name.tsv" ${previous:+"$out/$previous.tsv"}
  previous=$name
}

one_pass=(--set unit=word --set adaptation=false --set line_context=false)
train_system grid "${one_pass[@]}" --set mmi_passes=0 --set contexts=false --set features=grid --set splice=4
train_system gradients "${one_pass[@]}" --set mmi_passes=0 --set contexts=false
train_system contexts "${one_pass[@]}" --set mmi_passes=0
train_system mmi "${one_pass[@]}"
train_system strong
train_system hybrid --preset hybrid
time hmmhtr tune "$out/hybrid/model.hmmhtr" "$val" --rescore "$rescorer" -o "$out/rescored.hmmhtr" \
  --set tune=rescore_weight,rescore_scale,rescore_penalty

for name in grid gradients contexts mmi; do
  add_step "$name" "$name/model.hmmhtr"
done
add_step adaptation strong/model.hmmhtr --set line_context=false
add_step strong strong/model.hmmhtr
add_step hybrid hybrid/model.hmmhtr
add_step rescored rescored.hmmhtr --rescore "$rescorer"
