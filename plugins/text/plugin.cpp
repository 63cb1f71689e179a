#include "components.h"

TRAINER_PLUGIN("text", "1.1.0", registry) {
  text::add_gpt(registry);
  text::add_pretrained(registry);
  text::add_tokens(registry);
  text::add_multiple_choice(registry);
  text::add_language_model(registry);
  text::add_perplexity(registry);
}
