// What the pipeline is made of. Each file states its contract at its top.
#pragma once

#include "passes/rewrite.hpp"

namespace ferrule {

// The simplifications, which run with every pass.
Rules movement_rules();
Rules indexing_rules();
Rules arithmetic_rules();
Rules folding_rules(std::shared_ptr<Folder> folder);

void insert_quantizers(Rewriter& rewriter);
void raise_functions(Rewriter& rewriter);
void match_attention(Rewriter& rewriter);
void simplify_masks(Rewriter& rewriter);
void carry_layouts(Rewriter& rewriter);
void fold_into_contractions(Rewriter& rewriter);
void merge_sibling_matmuls(Rewriter& rewriter);
void contract_in_bytes(Rewriter& rewriter);
void pack_weights(Rewriter& rewriter);
void narrow_floats(Rewriter& rewriter);
void approximate_functions(Rewriter& rewriter);
void move_pools(Rewriter& rewriter);
void split_group_norms(Rewriter& rewriter);
void move_space_to_depth(Rewriter& rewriter);
void align_channels(Rewriter& rewriter);
void break_view_chains(Rewriter& rewriter);

}  // namespace ferrule
