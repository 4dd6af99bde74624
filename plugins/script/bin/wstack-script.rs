fn main() -> std::process::ExitCode {
    wstack_script::main()
}
