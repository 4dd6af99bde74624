fn main() -> std::process::ExitCode {
    wstack_local::main()
}
