"""Models of the `transformers` library, as functions from tensors to a tensor."""

import transformers
from torch import Tensor, nn


class Bert(nn.Module):
    def __init__(self, **config: int) -> None:
        super().__init__()
        self.bert = transformers.BertModel(transformers.BertConfig(**config), add_pooling_layer=False)

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        # Given in four dimensions, the mask is applied even when it is all ones.
        return self.bert(input_ids=ids, attention_mask=mask[:, None, None, :].bool()).last_hidden_state


class Gpt2(nn.Module):
    def __init__(self, **config: int) -> None:
        super().__init__()
        self.gpt2 = transformers.GPT2LMHeadModel(transformers.GPT2Config(**config))

    def forward(self, ids: Tensor) -> Tensor:
        return self.gpt2(input_ids=ids, use_cache=False).logits


class WhisperEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = transformers.WhisperModel(transformers.WhisperConfig()).encoder

    def forward(self, mel: Tensor) -> Tensor:
        return self.encoder(mel).last_hidden_state


class WhisperDecoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        whole = transformers.WhisperForConditionalGeneration(transformers.WhisperConfig())
        self.decoder, self.head = whole.model.decoder, whole.proj_out

    def forward(self, ids: Tensor, audio: Tensor) -> Tensor:
        decoded = self.decoder(input_ids=ids, encoder_hidden_states=audio, use_cache=False)
        return self.head(decoded.last_hidden_state)
