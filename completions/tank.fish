# Completion of the tank commands.
function __tank_complete
    set -l current (commandline -ct)
    set -l lead (string match -r -- '^--[^=]*=' "$current")
    set -l path (string replace -r -- '^--[^=]*=' '' "$current")
    for line in ("@LIBEXECDIR@/tank-complete" (commandline -opc) "$current")
        switch $line
            case :files
                printf '%s\n' "$lead"(__fish_complete_path "$path")
            case :directories
                printf '%s\n' "$lead"(__fish_complete_directories "$path")
            case '*'
                printf '%s\n' $line
        end
    end
end

complete -c @COMMANDS@ -f -a '(__tank_complete)'
