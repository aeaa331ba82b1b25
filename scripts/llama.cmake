# .cargo/config.toml has cmake read this file when it configures llama.cpp. populace uses neither
# llama.cpp's `common` library nor its HTTP library, but llama-cpp-2 cannot turn that feature off.
set(LLAMA_BUILD_COMMON OFF CACHE BOOL "" FORCE)
