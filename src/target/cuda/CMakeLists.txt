ferrule_layer(target/cuda tune)
