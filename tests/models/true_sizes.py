"""The bytes of real models' weights, transcribed by a model from the sources named."""

GB, GIB = 1e9, 2**30

# The files on the Hugging Face hub, as KAITO's model catalogue lists them. Its two figures for gpt-oss
# count two copies of the weights, and are left out.
HUB = {
    "microsoft/phi-4": 27.31,
    "microsoft/Phi-4-mini-instruct": 7.15,
    "microsoft/Phi-3-mini-4k-instruct": 7.12,
    "microsoft/Phi-3-medium-128k-instruct": 26.0,
    "microsoft/Phi-3.5-mini-instruct": 7.12,
    "deepseek-ai/DeepSeek-R1-Distill-Llama-8B": 14.96,
    "deepseek-ai/DeepSeek-R1-Distill-Qwen-14B": 27.51,
    "deepseek-ai/DeepSeek-R1-0528": 641.3,
    "deepseek-ai/DeepSeek-V3-0324": 641.3,
    "Qwen/Qwen2.5-Coder-7B-Instruct": 14.19,
    "Qwen/Qwen2.5-Coder-32B-Instruct": 61.03,
    "Qwen/Qwen3-8B-AWQ": 5.68,
    "meta-llama/Llama-3.1-8B-Instruct": 14.96,
    "meta-llama/Llama-3.3-70B-Instruct": 131.42,
    "mistralai/Mistral-7B-Instruct-v0.3": 13.5,
    "mistralai/Ministral-3-3B-Instruct-2512": 4.35,
    "mistralai/Ministral-3-8B-Instruct-2512": 9.7,
    "mistralai/Ministral-3-14B-Instruct-2512": 14.65,
    "mistralai/Mistral-Large-3-675B-Instruct-2512": 634.7,
    "google/gemma-3-4b-it": 8.01,
    "google/gemma-3-27b-it": 51.1,
    "google/gemma-4-31B-it": 58.25,
    "google/gemma-4-26B-A4B-it": 48.07,
    "google/gemma-4-E4B-it": 14.89,
    "google/gemma-4-E2B-it": 9.54,
    "nvidia/NVIDIA-Nemotron-3-Super-120B-A12B-BF16": 230.25,
    "nvidia/Nemotron-Cascade-2-30B-A3B": 58.82,
    "nvidia/NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": 58.82,
    "nvidia/NVIDIA-Nemotron-Nano-12B-v2-VL-BF16": 24.55,
    "nvidia/NVIDIA-Nemotron-Nano-9B-v2": 16.56,
    "nvidia/NVIDIA-Nemotron-3-Nano-4B-BF16": 7.4,
}
# The table in Ollama's README.
OLLAMA = {
    "gemma3:1b": 0.815,
    "gemma3": 3.3,
    "gemma3:12b": 8.1,
    "gemma3:27b": 17,
    "qwq": 20,
    "deepseek-r1": 4.7,
    "deepseek-r1:671b": 404,
    "llama4:scout": 67,
    "llama4:maverick": 245,
    "llama3.3": 43,
    "llama3.2": 2.0,
    "llama3.2:1b": 1.3,
    "llama3.2-vision": 7.9,
    "llama3.2-vision:90b": 55,
    "llama3.1": 4.7,
    "llama3.1:405b": 231,
    "phi4": 9.1,
    "phi4-mini": 2.5,
    "mistral": 4.1,
    "moondream": 0.829,
    "neural-chat": 4.1,
    "starling-lm": 4.1,
    "codellama": 3.8,
    "llama2-uncensored": 3.8,
    "llava": 4.5,
    "granite3.3": 4.9,
}
# The files that llama.cpp's public benchmarks ran, which docs/benchmarks.md lists.
GGUF = {
    "Llama-2-7B-Q4_0.gguf": 3.823,
    "Llama-2-13B-Q4_0.gguf": 7.366,
    "Llama-2-70B-Q4_0.gguf": 38.869,
    "Llama-2-70B-F16.gguf": 137.954,
    "Llama-3-8B-Q4_K_M.gguf": 4.918,
    "Llama-3-8B-F16.gguf": 16.063,
    "Llama-3-70B-Q4_K_M.gguf": 42.509,
    "GLM-4.7-Flash-Q8_0.gguf": 31.836,
    "Qwen2.5-Coder-7B-Q8_0.gguf": 8.096,
    "Qwen3-Coder-30B-A3B-Q8_0.gguf": 32.481,
    "gemma-3-4b-Q4_0.gguf": 2.523,
    "gpt-oss-20b-MXFP4.gguf": 12.101,
    "gpt-oss-120b-MXFP4.gguf": 63.372,
}
# Qwen's speed benchmarks give the GPU memory used, which is a little more than the weights.
QUANTISED = {
    "Qwen/Qwen2.5-3B-Instruct-AWQ": 2.684,
    "Qwen/Qwen2.5-7B-Instruct-GPTQ-Int4": 5.927,
    "Qwen/Qwen2.5-7B-Instruct-GPTQ-Int8": 9.041,
    "Qwen/Qwen2.5-14B-Instruct-AWQ": 10.512,
    "Qwen/Qwen2.5-32B-Instruct-GPTQ-Int8": 36.035,
    "Qwen/Qwen2.5-72B-Instruct-AWQ": 42.348,
    "Qwen/Qwen3-4B-AWQ": 3.057,
    "Qwen/Qwen3-8B-FP8": 9.776,
    "Qwen/Qwen3-14B-AWQ": 10.446,
    "Qwen/Qwen3-30B-A3B-FP8": 31.768,
    "Qwen/Qwen3-32B-AWQ": 20.037,
    "Qwen/Qwen3-32B-FP8": 35.0,
}

# Name, engine and bytes.
TRUE_SIZES = [
    *((name, None, size * GIB) for name, size in HUB.items()),
    *((name, "ollama", size * GB) for name, size in OLLAMA.items()),
    *((name, None, size * GB) for name, size in (GGUF | QUANTISED).items()),
]
