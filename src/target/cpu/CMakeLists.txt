ferrule_layer(target/cpu target_ref)
