"""Turns a message into the tokens of a conversation, by the model's own template."""

import json
import re
import secrets
from datetime import datetime
from typing import Any, NoReturn

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from ferrule import InputError
from ferrule._text.folder import Folder

# transformers marks the assistant's part with these, for training.
GENERATION_TAGS = re.compile(r"(\{%-?\s*)(end)?generation(\s*-?%\})")


class Chat:
    def __init__(self, template: str, special_tokens: dict[str, str]) -> None:
        self.template, self.special_tokens = template, special_tokens

    @staticmethod
    def of(folder: Folder) -> "Chat | None":
        settings = folder.settings("tokenizer_config.json")
        file = folder.find("chat_template.jinja")
        template = file.read_text("utf-8", "replace") if file else settings.get("chat_template")
        if isinstance(template, list):
            template = next((entry["template"] for entry in template if entry["name"] == "default"), None)
        tokens = {name: value for name, value in settings.items() if name.endswith("_token")}
        texts = {
            name: value.get("content") if isinstance(value, dict) else value for name, value in tokens.items()
        }
        special_tokens = {name: text for name, text in texts.items() if isinstance(text, str)}
        return Chat(template, special_tokens) if isinstance(template, str) else None

    def render(self, messages: dict[str, str]) -> str:
        """A template is a stranger's program, so it runs in Jinja's sandbox."""
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        jinja.filters["tojson"] = to_json
        jinja.globals.update(raise_exception=refuse, strftime_now=datetime.now().strftime)
        source = GENERATION_TAGS.sub(
            lambda tag: f"{tag[1]}{'endif' if tag[2] else 'if true'}{tag[3]}", self.template
        )
        try:
            return jinja.from_string(source).render(
                messages=[{"role": role, "content": text} for role, text in messages.items()],
                add_generation_prompt=True,
                **self.special_tokens,
            )
        except Exception as error:  # It may divide by zero, or recur for ever.
            raise InputError(f"the model's chat template failed: {error}; --raw does without it") from None

    def encode(self, tokenizer: Tokenizer, messages: dict[str, str]) -> list[int]:
        """A message that spells a special token stays text, and so cannot end its turn."""
        specials = [token.content for token in tokenizer.get_added_tokens_decoder().values() if token.special]
        aside = {secrets.token_hex(): text for text in messages.values() if any(s in text for s in specials)}
        stand_ins = {text: name for name, text in aside.items()}
        rendered = self.render({role: stand_ins.get(text, text) for role, text in messages.items()})
        tokens = []
        for part in re.split(f"({'|'.join(aside)})", rendered) if aside else [rendered]:
            tokenizer.encode_special_tokens = part in aside
            tokens += tokenizer.encode(aside.get(part, part), add_special_tokens=False).ids
        tokenizer.encode_special_tokens = False
        return tokens


def to_json(value: Any, **options: Any) -> str:
    """Jinja's own escapes for HTML."""
    return json.dumps(value, **{"ensure_ascii": False, **options})


def refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)
