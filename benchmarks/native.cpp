// Times plain llama.cpp on prompts, and prints its tokens a second.
//
// Run it as `llama-native MODEL THREADS FLASH`, where FLASH is 0 or 1 for flash attention. The
// prompts come on standard input, each ended by a NUL.

#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include "llama.h"

// A batch ends once it has this many tokens.
constexpr int BATCH = 384;

int main(int argc, char ** argv) {
    if (argc != 4) return 2;
    llama_backend_init();
    llama_model * model = llama_model_load_from_file(argv[1], llama_model_default_params());
    if (!model) return 1;
    llama_context_params params = llama_context_default_params();
    params.n_ctx = params.n_batch = params.n_ubatch = 1024;
    params.n_seq_max = 64;
    params.kv_unified = true;
    params.n_threads = params.n_threads_batch = std::stoi(argv[2]);
    params.flash_attn_type = std::stoi(argv[3]) ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
    llama_context * context = llama_init_from_model(model, params);
    if (!context) return 1;

    std::vector<std::vector<llama_token>> prompts;
    for (std::string text; std::getline(std::cin, text, '\0');) {
        std::vector<llama_token> tokens(text.size());
        const llama_vocab * vocab = llama_model_get_vocab(model);
        tokens.resize(llama_tokenize(vocab, text.data(), text.size(), tokens.data(), tokens.size(), false, true));
        prompts.push_back(tokens);
    }

    llama_batch batch = llama_batch_init(params.n_batch, 0, 1);
    size_t next = 0;
    auto evaluate_batch = [&] {
        batch.n_tokens = 0;
        for (int sequence = 0; next < prompts.size() && batch.n_tokens < BATCH; sequence++, next++) {
            for (size_t position = 0; position < prompts[next].size(); position++) {
                const int at = batch.n_tokens++;
                batch.token[at] = prompts[next][position];
                batch.pos[at] = position;
                batch.n_seq_id[at] = 1;
                batch.seq_id[at][0] = sequence;
                batch.logits[at] = position + 1 == prompts[next].size();
            }
        }
        llama_memory_clear(llama_get_memory(context), false);
        if (llama_decode(context, batch) != 0) std::exit(1);
        llama_synchronize(context);
        return batch.n_tokens;
    };

    // The first batch reads the weights from disk, so it is not timed.
    evaluate_batch();
    const auto began = std::chrono::steady_clock::now();
    double tokens = 0;
    while (next < prompts.size()) tokens += evaluate_batch();
    std::cout << tokens / std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count() << "\n";
}
