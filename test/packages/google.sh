#!/bin/bash
# Answers one HTTP request on stdin, as the metadata server or Secret Manager
# would, for the example startup script in the guest.
read -r _ path _
headers=$(sed '/^\r$/q')

answer() {
	printf 'HTTP/1.0 %s\r\n\r\n%s' "$1" "${2:-}"
	exit
}

case $path in
/computeMetadata/*) [[ $headers == *'Metadata-Flavor: Google'* ]] || answer '403 Forbidden' ;;
*) [[ $headers == *'Authorization: Bearer a-token'* ]] || answer '401 Unauthorized' ;;
esac
case ${path#/computeMetadata/v1/instance/} in
name) answer '200 OK' hpc-cpu-0 ;;
attributes/) answer '200 OK' $'slurm-controller\nslurm-munge-secret\n' ;;
attributes/slurm-controller) answer '200 OK' controller ;;
attributes/slurm-munge-secret) answer '200 OK' projects/my-project/secrets/munge ;;
service-accounts/default/token) answer '200 OK' '{"access_token":"a-token","expires_in":3599,"token_type":"Bearer"}' ;;
preempted) answer '200 OK' FALSE ;;
'preempted?wait_for_change=true'*) sleep 300 && answer '200 OK' FALSE ;;
/v1/projects/my-project/secrets/munge/versions/latest:access)
	answer '200 OK' "$(printf '{\n  "payload": {\n    "data": "%s",\n    "dataCrc32c": "1"\n  }\n}' "$(base64 -w0 /test/munge.key)")"
	;;
esac
answer '404 Not Found'
