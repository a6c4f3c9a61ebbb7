# Run as a script. Writes OUTPUT, which defines CompilerFingerprint() over SALT and the files in SOURCES.

set(hashes "${SALT}")
foreach(source IN LISTS SOURCES)
  file(SHA256 "${source}" hash)
  string(APPEND hashes "${hash}")
endforeach()
string(SHA256 fingerprint "${hashes}")

file(WRITE "${OUTPUT}" "#include \"support/digest.h\"

namespace subjit {

const Digest& CompilerFingerprint() {
  static const Digest fingerprint = Digest::OfBytes(\"${fingerprint}\");
  return fingerprint;
}

}  // namespace subjit
")
