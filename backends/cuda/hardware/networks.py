"""The networks that are timed, with random weights, so that nothing is downloaded."""

from typing import Any

import torch

NAMES = ("resnet50", "vit_b", "smollm2")
TIMM_NAMES = {"resnet50": "resnet50", "vit_b": "vit_base_patch16_224"}
PROMPT_LENGTH = 128


class NextTokenLogits(torch.nn.Module):  # type: ignore[misc]
    """SmolLM2-135M reading a prompt."""

    def __init__(self) -> None:
        import transformers

        super().__init__()
        config = transformers.LlamaConfig(
            vocab_size=49152,
            hidden_size=576,
            intermediate_size=1536,
            num_hidden_layers=30,
            num_attention_heads=9,
            num_key_value_heads=3,
            tie_word_embeddings=True,
        )
        self.model = transformers.LlamaForCausalLM(config)

    def forward(self, x: Any) -> Any:
        return self.model(input_ids=x, use_cache=False, logits_to_keep=1).logits


def network_and_input(name: str, dtype: Any, batch: int) -> tuple[Any, Any]:
    torch.manual_seed(0)
    if name == "smollm2":
        return NextTokenLogits().eval().to(dtype), torch.randint(49152, (batch, PROMPT_LENGTH))
    import timm

    network = timm.create_model(TIMM_NAMES[name])
    # Biases and some scales start as zeros, and the exporter would drop what they touch.
    for parameter in network.parameters():
        if not parameter.any():
            torch.nn.init.normal_(parameter, std=0.1)
    return network.eval().to(dtype), torch.randn(batch, 3, 224, 224).to(dtype)
