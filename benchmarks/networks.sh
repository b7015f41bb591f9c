#!/usr/bin/env bash
# networks.sh TRAIN VAL OUT: compare the presets and the networks on lines and on paragraphs, with and without one
# character 7-gram of the training transcripts. Other options, such as --epochs, are passed to train-network.
# Each command runs on one thread, and is skipped if it has finished before. So several processes can share the work,
# each with some of the systems: SYSTEMS="strong crnn" networks.sh ...
set -euo pipefail
train=$1 val=$2 output_directory=$3
shift 3
script_directory=$(dirname "$0")
paragraphs=$output_directory/paragraphs lm=$output_directory/7gram.arpa uniform_lm=$output_directory/uniform.arpa

# measure STEP ARGUMENTS...: run hmmhtr, and write its user and system seconds to $directory/STEP.seconds.
measure() {
  local path=$directory/$1.seconds TIMEFORMAT="%U %S"
  [ -f "$path" ] && return
  { time hmmhtr "${@:2}" --jobs 1 >&3 2>&3; } 3>&2 2> "$path.part"
  mv "$path.part" "$path"
}

measure_preset() {
  measure training run "$train" --val "$val" --preset "$1" --lm "$lm" --out "$directory/run"
  # An HMM has no greedy decoding like CTC's, so its "no language model" is a uniform model of the characters.
  measure tuning tune "$directory/run/model.hmmhtr" "$val" --lm "$uniform_lm" -o "$directory/no-lm.hmmhtr"
  measure lines-lm recognize "$directory/run/model.hmmhtr" "$val" -o "$directory/lines-lm.tsv"
  measure lines-no-lm recognize "$directory/no-lm.hmmhtr" "$val" -o "$directory/lines-no-lm.tsv"
  measure paragraphs-lm recognize "$directory/run/model.hmmhtr" "$paragraphs/val" -o "$directory/paragraphs-lm.tsv"
  measure paragraphs-no-lm recognize "$directory/no-lm.hmmhtr" "$paragraphs/val" -o "$directory/paragraphs-no-lm.tsv"
}

# measure_reading TABLE DATA: apply the trained network to DATA, and decode its scores.
measure_reading() {
  local arguments=("$directory/$1.npz" --symbols "$directory/run/symbols.txt")
  measure "$1-network" run-network "$directory/run/network.safetensors" "$2" -o "$directory/$1.npz"
  measure "$1-no-lm" decode "${arguments[@]}" --method best-path -o "$directory/$1-no-lm.tsv"
  measure "$1-lm" decode "${arguments[@]}" --lm "$lm" --config "$directory/run/search.toml" -o "$directory/$1-lm.tsv"
}

if [ ! -f "$lm" ]; then
  python "$script_directory/network_inputs.py" "$train" "$val" "$output_directory"
  hmmhtr lm "$output_directory/transcripts.txt" --unit char --order 0 -o "$uniform_lm"
  hmmhtr lm "$output_directory/transcripts.txt" --unit char --order 7 -o "$lm"
fi

for system in ${SYSTEMS-classic geometric strong hybrid blstm crnn mdlstm attention van}; do
  directory=$output_directory/$system
  mkdir -p "$directory"
  options=(--network "$system" --lm "$lm" --out "$directory/run" "$@")
  case $system in
    blstm | crnn | mdlstm)
      measure training train-network "$train" --val "$val" "${options[@]}"
      measure_reading lines "$val"
      measure_reading paragraphs "$paragraphs/val" ;;
    attention | van)
      measure training train-network "$paragraphs/train" --val "$paragraphs/val" "${options[@]}"
      measure_reading lines "$val"
      measure_reading paragraphs "$paragraphs/val"
      measure encoder run-network "$directory/run/encoder.safetensors" "$val" -o "$directory/encoder.npz"
      measure encoder-no-lm decode "$directory/encoder.npz" --symbols "$directory/run/symbols.txt" --method best-path \
        -o "$directory/encoder.tsv" ;;
    *) measure_preset "$system" ;;
  esac
done
python "$script_directory/network_tables.py" "$val" "$output_directory"
