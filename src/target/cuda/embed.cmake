# Writes OUTPUT, which defines kernel_headers() as the .cuh files under FOLDER.
file(GLOB_RECURSE names RELATIVE ${FOLDER} ${FOLDER}/*.cuh)
set(entries "")
foreach(name IN LISTS names)
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "{\"${name}\", R\"ferrule_kernel(${text})ferrule_kernel\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"target/cuda/driver/toolchain.hpp\"

std::span<const ferrule::cuda::KernelHeader> ferrule::cuda::kernel_headers() {
  static constexpr KernelHeader headers[] = {\n${entries}};
  return headers;
}
")
