# Saving a store's objects as files and loading them again, for write-bucket.sh and its test.
# In the working directory, objects/N has the bytes and line N of objects.txt the key and metadata.
# shellcheck shell=bash disable=SC2154 # helpers/s3.bash sets $PREFIX

# Made from the names, so that no private key is kept in the repository.
make_keys() {
	local name
	for name; do
		{ printf '\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20' &&
			printf %32s "$name"; } | (umask 077 && openssl pkey -inform DER -out "$WORK/$name.pem")
	done
}

save_objects() {
	local key number=0
	mkdir objects
	for key in $(list_objects); do
		number=$((number + 1))
		s3_request GET "/$PREFIX/t/${key//%/%25}" -o objects/$number -D - | tr -d ' \r' |
			sed -n 's/^x-amz-meta-.*/\L&/Ip' | sort | xargs echo "$key"
	done >objects.txt
}

load_objects() {
	local words number=0
	while read -ra words; do
		words=("${words[@]/#x-amz-meta-/-Hx-amz-meta-}")
		s3_request PUT "/$PREFIX/t/${words[0]//%/%25}" --data-binary @objects/$((++number)) \
			"${words[@]:1}" || return
	done <objects.txt
}
