"""`hmmhtr trocr` with a local model directory."""

import pytest

pytest.importorskip("torch")
pytestmark = pytest.mark.xdist_group("transformers")


def save_constant_model(directory):
    """Save to `directory` a minimal TrOCR model that can generate only the token "boat"."""
    from tokenizers import Tokenizer, models
    from transformers import (
        PreTrainedTokenizerFast,
        TrOCRConfig,
        VisionEncoderDecoderConfig,
        VisionEncoderDecoderModel,
        ViTConfig,
        ViTImageProcessor,
    )

    encoder = ViTConfig(image_size=32, hidden_size=8, num_hidden_layers=1, num_attention_heads=1, intermediate_size=8)
    decoder = TrOCRConfig(vocab_size=4, d_model=8, decoder_layers=1, decoder_attention_heads=1, decoder_ffn_dim=8)
    network = VisionEncoderDecoderModel(VisionEncoderDecoderConfig.from_encoder_decoder_configs(encoder, decoder))
    network.generation_config.update(decoder_start_token_id=2, suppress_tokens=[0, 1, 2])
    word_tokenizer = Tokenizer(models.WordLevel({"<s>": 0, "<pad>": 1, "</s>": 2, "boat": 3}, "<pad>"))
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=word_tokenizer, eos_token="</s>")
    for component in network, tokenizer, ViTImageProcessor(size={"height": 32, "width": 32}):
        component.save_pretrained(directory)


def test_trocr_recognizes_with_a_local_model_directory(run_command, validation, write_file, tmp_path):
    save_constant_model(tmp_path / "constant")
    stdout = run_command("trocr", validation[0].image, write_file("bad.png", "no"), "--model", "constant").stdout
    assert stdout.splitlines()[1:] == ["val-000\t" + " ".join(["boat"] * 200), "bad\t"]
    stderr = run_command("trocr", validation[0].image, "--model", tmp_path, expect_error=True).stderr
    assert "cannot be loaded" in stderr
