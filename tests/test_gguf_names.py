"""Which of a repository's files is the model, and which its projector."""

import pytest

from oam.store.gguf_names import choose_gguf, choose_projector


@pytest.mark.parametrize(
    ("model", "others"),
    [
        (
            "gpt-oss-20b-MXFP4.gguf",
            ["eagle3-gpt-oss-20b-Q8_0.gguf", "eagle3-gpt-oss-20b-BF16.gguf"],
        ),
        ("m-Q8_0.gguf", ["dflash-m-Q4_K_M.gguf", "m-dspark-Q4_0.gguf", "MTP/mtp-m-Q4_0.gguf"]),
        ("m-IQ2_M.gguf", ["imatrix.gguf", "m.imatrix.gguf", "mmproj-m-Q8_0.gguf"]),
        ("m-imatrix-Q4_K_M.gguf", ["m-imatrix.gguf"]),
        ("Qwen3.5-4B-MTP-Q4_K_M.gguf", []),  # a whole model that holds its draft head
    ],
)
def test_a_file_that_accompanies_a_model_is_not_taken_for_it(model, others):
    assert choose_gguf([*others, model], None, "acme/m") == [model]


@pytest.mark.parametrize("projector", ["mmproj-F16.gguf", "mmproj-gemma-4-E2B-it-Q8_0.gguf"])
def test_a_draft_head_neither_hides_the_projector_nor_passes_for_it(projector):
    model = "gemma-4-E2B-it-Q4_0.gguf"
    files = [model, "gemma-4-E2B-it-NVFP4.gguf", "mtp-gemma-4-E2B-it-BF16.gguf", "imatrix.gguf"]
    assert choose_projector([*files, projector], model) == projector
    assert choose_projector(files, model) is None
