// With the system's allocator, a quarter of the time that a large tree takes goes into allocating.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    convctl::run()
}
