// Reading the user's files, and writing results whole or not at all.
#pragma once

#include "interrupts.hpp"

#include <kiln/config.hpp>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace kiln::cli {

/// Opens a regular file for binary reading. One that cannot be opened is bad input.
std::ifstream open_input(const std::string& file);

std::string read_text(const std::string& file);

/// `extension` is in lower case; the file's may be in either.
bool has_extension(const std::string& file, std::string_view extension);

/// The files that a command reads and will write, whatever links name them.
class FileRoles {
public:
    /// An empty name stands for no file, here and below.
    void reads(const std::string& file);
    void reads(const Config& config);

    /// Fails now, before any long work, if a result could not be written, or would replace another of the files.
    void writes(std::string_view flag, const std::string& file);

private:
    std::map<std::string, std::string> names_;  ///< By what identifies a file.
};

/// A file that takes its name at `commit`. Until then, whatever has that name is left alone.
///
/// While one exists, an interrupt makes the next call throw, so that the partial file is removed.
class OutputFile {
public:
    explicit OutputFile(const std::string& file);
    OutputFile(const OutputFile&) = delete;
    OutputFile& operator=(const OutputFile&) = delete;
    ~OutputFile();

    void write(std::span<const std::byte> bytes);
    void commit();

private:
    void require(bool succeeded) const;

    Interrupts interrupts_;
    std::string name_;
    std::filesystem::path target_;
    std::filesystem::path partial_;
    std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_ = {nullptr, nullptr};
};

}  // namespace kiln::cli
