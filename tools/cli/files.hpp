// Reading the user's files, and writing results whole or not at all.
#pragma once

#include "interrupts.hpp"

#include <filesystem>
#include <fstream>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

namespace kiln::cli {

/// Opens a regular file for binary reading. One that cannot be opened is bad input.
std::ifstream open_input(const std::string& file);

std::string read_text(const std::string& file);

/// `extension` is in lower case; the file's may be in either.
bool has_extension(const std::string& file, std::string_view extension);

/// Fails now, before any long work, if a result could not be written or would replace one of the other files.
void check_output(std::string_view what, const std::string& file, std::initializer_list<std::string> others);

/// A file that takes its name at `commit`. Until then, whatever has that name is left alone.
///
/// While one exists, SIGINT and SIGTERM make the next call throw, so that the partial file is removed.
class OutputFile {
public:
    explicit OutputFile(const std::string& file);
    OutputFile(const OutputFile&) = delete;
    OutputFile& operator=(const OutputFile&) = delete;
    ~OutputFile();

    void write(std::span<const std::byte> bytes);
    void commit();

private:
    void require_healthy() const;

    Interrupts interrupts_;
    std::string name_;
    std::filesystem::path target_;
    std::filesystem::path partial_;
    std::ofstream stream_;
};

}  // namespace kiln::cli
