"""Tiny random models that transformers saves, one for each family, with a tokenizer or an image processor."""

import tokenizers
import torch
import transformers as hf
from tokenizers import decoders, models, pre_tokenizers, processors, trainers

TEXT = ["the cat sat on a mat", "The dog is wonderful, it's 3.14", "yes no red green blue"]
_BERT = {"hidden_size": 16, "num_attention_heads": 2, "intermediate_size": 24}
_BERT |= {"num_hidden_layers": 2, "max_position_embeddings": 160}
_T5 = {"d_model": 16, "d_kv": 4, "d_ff": 24, "num_heads": 2, "num_layers": 3}
_T5 |= {"num_decoder_layers": 2, "decoder_start_token_id": 0}
_BERT_TEMPLATES = "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1"
_ROBERTA = "<s> <pad> </s> <unk>", ("<s> $A </s>", "<s> $A </s> </s> $B </s>")
_LLAMA = {
    **_BERT,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 400,
}
_LLAMA |= {"bos_token_id": 1, "eos_token_id": 2}
_CHAT = "<unk> <s> </s> <|turn|>", ("<s> $A", "<s> $A <s> $B")
_STRETCHED = {"rope_type": "llama3", "rope_theta": 500.0, "factor": 8.0, "low_freq_factor": 1.0}
_STRETCHED |= {"high_freq_factor": 4.0, "original_max_position_embeddings": 32}
_IMAGES = {"hidden_size": 16, "num_attention_heads": 2, "num_hidden_layers": 2, "patch_size": 4}
# Its turns end with a token at which the model's generation settings do not stop.
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ m.role }}\n{{ m.content | trim }}<|turn|>\n{% endfor %}"
    "{% if add_generation_prompt %}assistant\n{% endif %}"
)
_BERT_TOKENS = "[PAD] [UNK] [CLS] [SEP]"

# The model's class and configuration, the special tokens, and where they go in a text and a pair.
FAMILIES = {
    "bert": (hf.BertModel, _BERT, _BERT_TOKENS, _BERT_TEMPLATES),
    "distilbert": (
        hf.DistilBertForMaskedLM,
        {"dim": 16, "n_heads": 2, "hidden_dim": 24, "n_layers": 2},
        _BERT_TOKENS,
        _BERT_TEMPLATES,
    ),
    "roberta": (hf.RobertaForMaskedLM, {**_BERT, "type_vocab_size": 1}, *_ROBERTA),
    # As in a published multilingual model, the configuration's padding is the tokenizer's start.
    "mixed": (hf.BertModel, {**_BERT, "pad_token_id": 0}, *_ROBERTA),
    "mpnet": (hf.MPNetModel, _BERT, *_ROBERTA),
    "t5": (hf.T5ForConditionalGeneration, _T5, "<pad> </s> <unk>", ("$A </s>", "$A </s> $B </s>")),
    "flan": (
        hf.T5ForConditionalGeneration,
        {**_T5, "feed_forward_proj": "gated-gelu", "tie_word_embeddings": False},
        "<pad> </s> <unk>",
        ("$A </s>", "$A </s> $B </s>"),
    ),
    "gpt2": (
        hf.GPT2LMHeadModel,
        {"n_embd": 16, "n_head": 2, "n_layer": 2, "n_positions": 160}
        | {"bos_token_id": 0, "eos_token_id": 0},
        "<|endoftext|>",
        ("$A", "$A $B"),
    ),
    "llama": (hf.LlamaForCausalLM, {**_LLAMA, "rope_theta": 500.0}, *_CHAT),
    "llama3": (
        hf.LlamaForCausalLM,
        {**_LLAMA, "head_dim": 8, "rope_parameters": _STRETCHED},
        *_CHAT,
    ),
    "mistral": (hf.MistralForCausalLM, {**_LLAMA, "sliding_window": 5}, *_CHAT),
    "qwen2": (hf.Qwen2ForCausalLM, {**_LLAMA, "tie_word_embeddings": True}, *_CHAT),
    "qwen3": (hf.Qwen3ForCausalLM, {**_LLAMA, "head_dim": 8}, *_CHAT),
    "vit": (hf.ViTForImageClassification, {**_IMAGES, "intermediate_size": 24, "image_size": 16}),
    "dinov2": (hf.Dinov2Model, {**_IMAGES, "image_size": 28}),
    "dinov2_gated": (hf.Dinov2Model, {**_IMAGES, "image_size": 8, "use_swiglu_ffn": True}),
}


def save(family, folder):
    kind, settings, *text = FAMILIES[family]
    if text:
        _tokenizer(*text).save_pretrained(folder)
        settings = {**settings, "vocab_size": 304}
    elif family == "vit":
        hf.ViTImageProcessorPil(size={"height": 16, "width": 16}).save_pretrained(folder)
    else:
        sizes = {"size": {"shortest_edge": 20}, "crop_size": {"height": 18, "width": 12}}
        hf.BitImageProcessorPil(**sizes).save_pretrained(folder)

    torch.manual_seed(0)
    model = kind(kind.config_class(**settings))
    if family == "flan":
        model.lm_head.weight = torch.nn.Parameter(torch.empty_like(model.shared.weight))
    # No bias or scale may keep a value that would hide a mistake.
    for weight in model.parameters():
        torch.nn.init.normal_(weight, float(weight.ndim == 1 and bool(weight.min() == 1)), 0.3)
    if family == "llama":  # Large models come in this type, and in several files.
        model.to(torch.bfloat16).save_pretrained(folder, max_shard_size="12KB")
    else:
        model.save_pretrained(folder)
    return folder


def _tokenizer(specials, templates):
    tokenizer = tokenizers.Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet, specials = pre_tokenizers.ByteLevel.alphabet(), specials.split()
    options = {"special_tokens": specials, "initial_alphabet": alphabet, "show_progress": False}
    tokenizer.train_from_iterator(TEXT, trainers.BpeTrainer(vocab_size=300, **options))
    numbered = [(token, n) for n, token in enumerate(specials)]
    tokenizer.post_processor = processors.TemplateProcessing(*templates, numbered)
    roles = {"pad_token": "<pad> [PAD]", "unk_token": "<unk> [UNK]", "bos_token": "<s>"}
    roles["eos_token"] = "</s> <|endoftext|>"
    named = {
        role: token for role, names in roles.items() for token in specials if token in names.split()
    }
    names = ["input_ids", *["token_type_ids"] * (":1" in templates[1]), "attention_mask"]
    return hf.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        model_input_names=names,
        chat_template=TEMPLATE if "<|turn|>" in specials else None,
        **named,
    )
